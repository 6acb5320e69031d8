"""Path-traced captures. The only user of Mitsuba."""
