//! What keeps a damaged or hostile file of any format from using up time and memory.

use graph::{Builder, Diagnostic, Op, Type};

use crate::error::ReadError;

pub(crate) const MAX_RANK: usize = 16;
pub(crate) const MAX_NODES: usize = 1 << 21;
/// The most that a size or a count among a layer's arguments may be, so that the product of two never overflows.
pub(crate) const MAX_ARGUMENT: usize = 1 << 30;

/// What may be unpacked from a file: this many times its size, and `ALLOWANCE` bytes more.
const MAX_EXPANSION: u64 = 16;
const ALLOWANCE: u64 = 1 << 29;

/// The bytes that may still be unpacked.
pub(crate) struct Budget(u64);

impl Budget {
    pub(crate) fn new(file_size: u64) -> Self {
        let mut budget = Self(ALLOWANCE);
        budget.add_file(file_size);
        budget
    }

    pub(crate) fn add_file(&mut self, size: u64) {
        self.0 = self.0.saturating_add(size.saturating_mul(MAX_EXPANSION));
    }

    pub(crate) fn spend(&mut self, name: &str, bytes: u64) -> Result<(), ReadError> {
        self.0 = self.0.checked_sub(bytes).ok_or_else(|| ReadError::Limit {
            what: format!("`{name}`"),
            limit: format!("a file unpacks to at most {MAX_EXPANSION} times its size, and 512 MiB more"),
        })?;
        Ok(())
    }
}

/// Checks the type that a file states for the value `name`.
pub(crate) fn check_type(name: &str, ty: &Type) -> Result<(), ReadError> {
    if ty.rank() > MAX_RANK {
        let what = format!("the rank of `{name}`");
        return Err(ReadError::Limit { what, limit: format!("a tensor has at most {MAX_RANK} axes") });
    }
    Op::Input(ty.clone()).result_type(&[]).map(drop).map_err(|_| ReadError::Limit {
        what: format!("`{name}`"),
        limit: "a tensor has at most 2^30 elements".into(),
    })
}

/// The refusal of an argument with these numbers, which names the limit if one of them is beyond it.
pub(crate) fn naming_excess(refusal: Diagnostic, numbers: Option<Vec<i64>>) -> Diagnostic {
    match numbers.into_iter().flatten().find(|&number| number > MAX_ARGUMENT as i64) {
        Some(number) => refusal.limit(format!("a size or a count is at most 2^30, and this is {number}")),
        None => refusal,
    }
}

/// Rows' errors are taken at once, so one that is left comes from a size in the file.
pub(crate) fn check_graph(builder: &Builder) -> Result<(), ReadError> {
    match builder.take_error() {
        Some(error) => Err(too_large(builder, error.to_string())),
        None => check_count(builder, builder.graph().nodes().len()),
    }
}

pub(crate) fn check_count(builder: &Builder, operators: usize) -> Result<(), ReadError> {
    if operators > MAX_NODES {
        Err(too_large(builder, format!("at most {MAX_NODES} operators")))
    } else {
        Ok(())
    }
}

pub(crate) fn too_large(builder: &Builder, limit: String) -> ReadError {
    ReadError::Limit { what: format!("the model at {}", builder.origin()), limit }
}
