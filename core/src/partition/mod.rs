//! The phases of one pass over one graph. The module `backend` calls them in order.
//!
//! | Phase | Does | Edits the graph |
//! |---|---|---|
//! | [`select()`], [`propose`] | Selects, groups and reviews, asking only hooks that may be repeated | Copies for units, and adjusted attributes |
//! | [`Answers`] | Collects and validates what the backend says of each subgraph | No |
//! | [`apply`] | Fuses, and removes what that made needless | Yes |
//! | [`check()`] | Compares the graph with its [`Baseline`] | No |

mod boundary;
mod check;
mod cost;
mod error;
mod fuse;
mod group;
mod outcome;
mod pass;
mod ports;
mod proposal;
mod review;
mod rules;
mod saved;
mod select;
mod settings;
pub(crate) mod units;

pub(crate) use check::{Baseline, check, check_released, require};
pub(crate) use cost::Workload;
pub use cost::arithmetic;
pub(crate) use cost::bytes_within;
pub use error::Error;
pub(crate) use fuse::{Answers, apply, drop_unused, release_captures};
pub(crate) use outcome::Decisions;
pub use outcome::{BackendSummary, Partitioned, Refusal, Rewrite, RewriteKind, Scope, Summary};
pub(crate) use pass::Pass;
pub(crate) use ports::PortFinder;
use proposal::Problem;
pub(crate) use proposal::{Proposal, propose};
pub(crate) use rules::Rulings;
pub use rules::{NodeSet, Rule};
pub(crate) use select::{Excuse, Oracle, select};
pub use settings::Settings;

use crate::graph::NodeId;
use crate::property::Reason;

/// The nodes that one pass did not take, each with its reason.
type Refused = Vec<(NodeId, Reason)>;
