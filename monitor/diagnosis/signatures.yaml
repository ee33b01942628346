# The shipped signatures, in the form of the config's `worklist.faults`. Of two that fit
# equally well the earlier is named first, so the more common faults come first. A pattern
# `requires` or `needs` the channels that tell its fault from others with the same first sign.

# Found by a rule of their own.
no_heat:
  text: no heat
  check: Check the primary shut-off and control valves, the controller's power and the pump.
  urgent: true
  patterns:
    - rules: no_heat
    # With no flow, the primary return's sensor may read anything.
    - shows: {power: lost, secondary_supply_temp: low, secondary_return_temp: low, flow: lost}
      may_show: {primary_return_temp: [high, low]}
      requires: secondary_supply_temp
not_running:
  text: a machine that does not start
  check: Check its supply, its overload trip and the switch or signal that starts it.
  urgent: true
  patterns: {rules: not_running}
short_cycling:
  text: short cycling
  check: Check the non-return valve, the pressure vessel's charge and the switching points.
  patterns: {rules: short_cycling}
left_running:
  text: a machine that was left running
  check: Check that it is not switched to manual, and the switch or timer that stops it.
  patterns: {rules: left_running}
sensor_frozen:
  text: a frozen sensor
  check: Check the sensor's wiring and its input on the logger.
  patterns: {rules: stuck}

# Substations. The controller opens the primary valve until the secondary supply meets its curve.
fouling:
  # Poor heat transfer: the same heat takes more water, which leaves warmer.
  text: a fouled exchanger
  check: Compare the primary and secondary returns at the exchanger; if they are far apart, clean it.
  patterns:
    shows: {primary_return_temp: high, flow: high}
    may_show: {pressure: low}
    running: true
bypass:
  # Supply water reaches the return unused. Unlike fouling, this can come
  # all at once, and also shows with no load.
  text: an open bypass or a passing valve
  check: Close the control valve, and feel whether the return and the bypass stay hot.
  patterns:
    - shows: {primary_return_temp: high, flow: high}
      may_show: {pressure: low}
    - shows: {primary_return_temp: high, flow: high}
      may_show: {pressure: low}
      needs: flow
      sudden: true
    - shows: {primary_return_temp: high, flow: high}
      may_show: {power: high, secondary_supply_temp: high, secondary_return_temp: high}
      running: false
    # With the pump at rest, what creeps through the valve heats the water that stands after it.
    - shows: {secondary_supply_temp: high}
      may_show: {primary_return_temp: [high, low], secondary_return_temp: [high, low]}
      running: false
valve_open:
  # More water than the building needs: everything after the valve is warmer.
  text: a control valve stuck open
  check: Check that the actuator moves, and is not set to manual; then check the heating curve.
  patterns:
    - shows: {secondary_supply_temp: high, primary_return_temp: high, secondary_return_temp: high,
              flow: high}
      may_show: {power: high, pressure: low}
      needs: [primary_return_temp, secondary_return_temp, flow]
restriction:
  text: a blockage or a valve stuck shut
  check: Measure the pressure drop over the strainer, and check that the valves open fully.
  patterns:
    # Less water than the building needs: everything after the valve is cooler.
    - shows: {secondary_supply_temp: low, secondary_return_temp: low, flow: low, power: low}
      may_show: {primary_return_temp: low, pressure: low}
      needs: [primary_return_temp, secondary_return_temp, flow, power]
    - shows: {flow: low, power: low, secondary_supply_temp: low, secondary_return_temp: low}
      may_show: {primary_return_temp: low, pressure: low}
      needs: [secondary_supply_temp, secondary_return_temp]
    # A centrifugal pump moves up its curve: less flow, more head, less load.
    - shows: {flow: low, pressure: high}
      may_show: {current: low, power: low, vibration: high, bearing_temp: high,
                 motor_temp: [high, low]}
      requires: pressure
      needs: &pump [vibration, bearing_temp, motor_temp, current, speed, suction_pressure]
pump_failure:
  # Slow circulation: the supply is held, but the water comes back cold and carries little heat.
  text: a failing circulation pump
  check: Check that the secondary pump turns at its set speed, and vent the circuit.
  patterns:
    - shows: {secondary_return_temp: low, power: low, flow: low}
      may_show: {primary_return_temp: low, secondary_supply_temp: high}
    # The power falls at once, and the return only when the cold water has come round.
    - shows: {power: low, flow: low}
      may_show: {secondary_return_temp: low, primary_return_temp: low, secondary_supply_temp: high}
      needs: secondary_supply_temp
hunting:
  text: a hunting controller
  check: Watch the valve's travel; lower the controller's gain, or look for a sticking stem.
  patterns:
    - shows: {secondary_supply_temp: fluctuating}
      may_show: &swinging
        {flow: fluctuating, power: fluctuating, primary_return_temp: fluctuating,
         secondary_supply_temp: fluctuating, secondary_return_temp: fluctuating}
    - {shows: {flow: fluctuating}, may_show: *swinging,
       needs: [primary_return_temp, secondary_supply_temp, secondary_return_temp]}
    - {shows: {primary_return_temp: fluctuating, power: fluctuating}, may_show: *swinging}
leak:
  # Water is metered and then lost. Without a fall in pressure, that is only more demand.
  text: a leak
  check: Look for water at the station and along its pipes, and read the make-up water meter.
  urgent: true
  patterns:
    - shows: {flow: high, pressure: low}
      may_show: {power: high, current: high}
      requires: pressure
    - {shows: {leak: high}, rules: [changed, limit, anomaly]}
high_return:
  # The building sends its water back warm, and the primary return can only follow.
  text: a building that cools its water poorly
  check: Check the radiator valves, the secondary pump's speed and any bypass, then the exchanger.
  patterns:
    - shows: {primary_return_temp: high, secondary_return_temp: high, flow: high}
    - {shows: {primary_return_temp: high}, rules: [limit, peers]}
    - {shows: {cooling: low, flow: high}, rules: [anomaly, drift, limit, peers]}
better_cooling:
  harmless: true
  patterns:
    - shows: {primary_return_temp: low, flow: low}
    - shows: {cooling: high, flow: low}

# Pumps.
wear:
  text: a worn bearing or impeller
  check: Listen to the bearings, check their grease and the alignment, then inspect the impeller.
  patterns:
    - shows: {vibration: [high, fluctuating]}
      may_show: {bearing_temp: high, motor_temp: high, current: high, power: high}
    - shows: {bearing_temp: high, vibration: high}
      may_show: {motor_temp: high, current: high, power: high}
    - shows: {flow: low, pressure: low}
      may_show: {vibration: high, current: [high, low], power: [high, low]}
      requires: pressure
      needs: *pump
      rules: drift
dry_running:
  # No water: no flow, no head and little load, and nothing cools the pump.
  text: a pump that runs dry
  check: Stop the pump. Check the level and the valve on its suction side, and prime it.
  urgent: true
  patterns:
    # A machine that has stopped draws no current at all, and a closed valve keeps the pressure.
    - shows: &dry {pressure: lost, flow: lost, current: reduced, power: reduced}
      may_show: &hot {vibration: [high, fluctuating], bearing_temp: high, motor_temp: [high, low],
                      suction_pressure: low}
      requires: current
    - {shows: *dry, may_show: *hot, requires: power, needs: *pump}
cavitation:
  text: cavitation
  check: Check the strainer, the valve and the level on the suction side.
  patterns:
    shows: {vibration: [high, fluctuating], flow: [low, fluctuating],
            pressure: [low, fluctuating], suction_pressure: low}
    may_show: {current: [low, fluctuating], power: [low, fluctuating]}
    needs: [flow, pressure, suction_pressure]
smoother_running:
  harmless: true
  patterns:
    - {shows: {vibration: low}, may_show: {bearing_temp: low, motor_temp: low}}
    - {shows: {bearing_temp: low}, may_show: {vibration: low, motor_temp: low}}

# One sensor moves, and nothing that is physically tied to it follows.
sensor_offset:
  text: a sensor that reads wrong
  check: Compare the sensor with a hand-held instrument, and check that it sits in its pocket.
  patterns:
    - shows: {secondary_supply_temp: [high, low]}
      needs: [secondary_return_temp, primary_return_temp]
    - shows: {secondary_return_temp: [high, low]}
      needs: primary_return_temp
    - shows: {primary_return_temp: [high, low]}
      needs: secondary_return_temp
    - shows: {primary_supply_temp: [high, low]}
      needs: secondary_supply_temp
