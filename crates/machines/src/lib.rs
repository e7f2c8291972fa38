//! MachineSets and the life cycle of Machines.
