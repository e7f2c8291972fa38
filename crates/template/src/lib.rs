//! Go templates with the sprig functions, and positions in their errors.
