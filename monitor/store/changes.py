"""Which stations' alerts and actions have changed, for a reader that keeps a summary of them."""

from monitor.store.sql import Database


class Changes:
    def __init__(self) -> None:
        self._standing: set[tuple[str, object]] = set()
        self._last_action = 0

    def take(self, db: Database) -> set[str]:
        """The stations with an alert that fired or resolved, or an action that was done or undone.

        That is since the last call. An alert that came and went in between is not noticed.
        """
        query = "SELECT station, id FROM alerts WHERE resolved IS NULL"
        query += " UNION ALL SELECT station, CAST(id AS TEXT) FROM actions WHERE undone IS NOT NULL"
        standing = set(db.execute(query))
        new = db.execute("SELECT station, id FROM actions WHERE id > ?", [self._last_action])
        acted = new.fetchall()
        changed = {station for station, _ in (*(standing ^ self._standing), *acted) if station}
        self._standing = standing
        self._last_action = max((id for _, id in acted), default=self._last_action)
        return changed
