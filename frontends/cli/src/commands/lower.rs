//! `subgraft lower`

use subgraft_driver::{Error, program_notes};

use crate::run_args::LowerArgs;
use crate::terminal::noted;

pub(super) fn run(arguments: &LowerArgs) -> Result<String, Error> {
    let program = arguments.job()?.lower()?;
    Ok(noted(vec![program.to_string().trim_end().into()], &program_notes(&program)))
}
