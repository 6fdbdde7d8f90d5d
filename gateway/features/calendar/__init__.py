"""Calendar: stored events, iCalendar import and export, subscriptions and alarms."""
