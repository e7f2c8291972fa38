//! Finds or fetches the pinned programs that drover runs.
