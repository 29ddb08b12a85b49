//! Lowering and running, through the public API.

mod compiled;
mod compilers;
mod naive;
mod programs;
mod random;
mod storage;
