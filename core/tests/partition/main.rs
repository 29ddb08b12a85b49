//! Partitioning, through the public API.

mod backends;
mod bridging;
mod combined;
mod grouping;
mod hooks;
mod interpreter;
mod mistakes;
mod optimality;
mod passes;
mod pipelines;
mod plans;
mod properties;
mod random;
mod reports;
mod review;
mod rules;
mod saved;
mod scripted;
mod units;
