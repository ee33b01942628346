"""From steps to the scaled rows that a detector scores."""
