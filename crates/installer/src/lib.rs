//! Installing clusters on bare-metal hosts.
