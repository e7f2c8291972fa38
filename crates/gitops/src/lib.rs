//! Keeps clusters as their repositories describe them.
