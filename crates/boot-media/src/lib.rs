//! Host images: fetching them, and serving them to BMCs and hosts.
