//! What the end-to-end tests and benchmarks share.

pub mod modes;
pub mod plugin;
pub mod synthetic;
pub mod timing;

mod device;
mod probe;
mod relay;
mod tally;
