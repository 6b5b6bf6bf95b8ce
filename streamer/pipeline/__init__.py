"""From a stream's periods to results and events, alike wherever they come from."""
