//! What drover's controllers share.
