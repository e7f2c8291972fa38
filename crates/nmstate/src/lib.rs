//! NMStateConfigs as systemd-networkd's files.
