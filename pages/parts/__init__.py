"""The page frame, and the widgets that pages share."""
