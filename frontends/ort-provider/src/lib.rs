//! Runs Subgraft's backends inside ONNX Runtime 1.23.1 or later, as a plugin execution provider.
//!
//! Any shared library that links this crate exports the two functions that ONNX Runtime looks for.

mod abi;
mod api;
mod claim;
mod compute;
mod context;
mod factory;
mod fusions;
mod guest;
mod import;
mod provider;

pub use factory::{CreateEpFactories, ReleaseEpFactory};
