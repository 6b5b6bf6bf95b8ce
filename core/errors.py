"""What the core raises. A detector that raised one of these is unchanged."""


class FlowError(ValueError):
    """A period or its flows cannot be used."""


class RepeatedPeriodError(FlowError):
    """The period is the one that the detector saw last."""


class LatePeriodError(FlowError):
    """The period is earlier than the one that the detector saw last."""


class StateError(ValueError):
    """Saved state is damaged, in a newer format, or does not fit the settings."""
