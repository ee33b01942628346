"""The tables of rules. They run in this order, and a name is the key of a rule's stored state."""

from collections.abc import Mapping

from monitor.alerts.anomaly import AnomalyRule
from monitor.alerts.contact import ContactRule
from monitor.alerts.cycling import CyclingRule
from monitor.alerts.drift import DriftRule
from monitor.alerts.duty import DutyRule
from monitor.alerts.group_silence import GroupSilenceRule
from monitor.alerts.limit import LimitRule
from monitor.alerts.no_heat import HeatingPeers, NoHeatRule
from monitor.alerts.peers import PeersRule
from monitor.alerts.rule import GroupRule, Rule
from monitor.alerts.silence import SilenceRule
from monitor.alerts.stuck import StuckRule

RULES: dict[str, type[Rule]] = {
    "limit": LimitRule,
    "silence": SilenceRule,
    "stuck": StuckRule,
    "contact": ContactRule,
    "no_heat": NoHeatRule,
    "duty": DutyRule,
    "cycling": CyclingRule,
    "anomaly": AnomalyRule,
    "drift": DriftRule,
}

GROUP_RULES: dict[str, type[GroupRule]] = {
    "silence": GroupSilenceRule,
    "peers": PeersRule,
    "no_heat": HeatingPeers,
}


def with_hook(hook: str, table: Mapping[str, type] = RULES) -> tuple[str, ...]:
    """The names of the rules that override this hook."""
    unused = getattr(Rule, hook, None), getattr(GroupRule, hook, None)
    return tuple(name for name, rule in table.items() if getattr(rule, hook) not in unused)
