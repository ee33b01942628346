"""The rules, in the order they run. A rule's state and findings are stored by its name."""

from monitor.rules.anomaly import AnomalyRule
from monitor.rules.contact import ContactRule
from monitor.rules.cycling import CyclingRule
from monitor.rules.duty import DutyRule
from monitor.rules.heating_peers import HeatingPeers
from monitor.rules.limit import LimitRule
from monitor.rules.no_heat import NoHeatRule
from monitor.rules.peers import PeersRule
from monitor.rules.rest import RestRule
from monitor.rules.rule import GroupRule, Rule
from monitor.rules.silence import SilenceRule
from monitor.rules.stuck import StuckRule
from monitor.rules.wear import WearRule

RULES: dict[str, type[Rule]] = {
    "limit": LimitRule,
    "silent": SilenceRule,
    "rest": RestRule,
    "stuck": StuckRule,
    "contact": ContactRule,
    "no_heat": NoHeatRule,
    "duty": DutyRule,
    "cycling": CyclingRule,
    "anomaly": AnomalyRule,
    "drift": WearRule,
}

GROUP_RULES: dict[str, type[GroupRule]] = {
    "peers": PeersRule,
    "no_heat": HeatingPeers,
}


def with_hook(hook: str) -> tuple[str, ...]:
    """The names of the stations' rules that override this hook."""
    return tuple(
        name for name, rule in RULES.items() if getattr(rule, hook) is not getattr(Rule, hook)
    )
