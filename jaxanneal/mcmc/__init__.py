"""The one compiled loop, over any kernel, schedule, observable and move."""
