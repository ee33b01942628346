"""Names the faults that would explain a finding."""
