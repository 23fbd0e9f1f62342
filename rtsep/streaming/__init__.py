"""The engine for streams: `separator` joins the audible `chain` to the `adaptation` that gives it filters."""
