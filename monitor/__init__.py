"""Stationwatch: watches sensor fleets and pages when a station misbehaves."""
