"""What the page, the API and the reports take and show, and who is logged in."""
