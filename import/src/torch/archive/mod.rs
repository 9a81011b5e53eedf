//! Reading the archives that `torch.export.save` writes, from torch 2.7 on.

mod members;
mod pickle;
mod saved;
mod scalar_type;
pub(crate) mod schema;
mod storage;

use std::collections::HashMap;
use std::io::{Read, Seek};

use graph::Tensor;
use members::Members;
use saved::Saved;
use schema::{Payloads, Program};
use storage::Stored;

pub(crate) use crate::error::ReadError;
use crate::identify;

/// The major version of the JSON schema, unchanged since torch 2.5.
const SCHEMA: u32 = 8;

pub(crate) struct Archive {
    pub(crate) program: Program,
    /// Parameters, buffers and constants by their path in the module, less those that are no plain tensor.
    pub(crate) weights: HashMap<String, Weight>,
    /// The tensors among the example inputs, if the archive has them in a form that is plain data.
    pub(crate) examples: Option<Vec<Tensor>>,
}

pub(crate) struct Weight {
    pub(crate) tensor: Tensor,
    /// Equal for weights that share memory.
    pub(crate) storage: String,
}

impl Archive {
    pub(crate) fn read(file: impl Read + Seek) -> Result<Self, ReadError> {
        let mut members = Members::open(file)?;
        let (program, stores, examples) = if members.enter("serialized_exported_program.json") {
            let stores = ["serialized_state_dict.pt", "serialized_constants.pt"].map(str::to_owned);
            ("serialized_exported_program.json", stores, "serialized_example_inputs.pt")
        } else if members.enter("models/model.json") {
            let stores = ["weights", "constants"].map(|kind| {
                let pickled = format!("data/{kind}/model.pt");
                if members.has(&pickled) { pickled } else { format!("data/{kind}/model_{kind}_config.json") }
            });
            ("models/model.json", stores, "data/sample_inputs/model.pt")
        } else {
            return Err(identify::other_zip(members.names()));
        };
        members.expect_little_endian()?;

        let program: Program = members.json(program)?;
        if program.schema_version.major != SCHEMA {
            return Err(ReadError::Schema(program.schema_version.major));
        }
        let mut weights = HashMap::new();
        for store in &stores {
            if store.ends_with(".json") {
                read_raw(&mut members, store, &mut weights)?;
            } else {
                read_pickled(&mut members, store, &mut weights)?;
            }
        }
        let examples = members.bytes(examples).and_then(|bytes| Saved::open(bytes)?.tensors()).ok();
        Ok(Self { program, weights, examples })
    }
}

/// From torch 2.9 on, each storage is a member of its own, and `config` lists the tensors that view them.
fn read_raw(
    members: &mut Members<impl Read + Seek>,
    config: &str,
    weights: &mut HashMap<String, Weight>,
) -> Result<(), ReadError> {
    let folder = config.rsplit_once('/').map_or("", |(folder, _)| folder);
    for (name, payload) in members.json::<Payloads>(config)?.config {
        let Some(meta) = payload.tensor_meta.filter(|_| !payload.use_pickle) else { continue };
        if meta.dtype.imported().is_ok() {
            let stored = Stored::described(format!("{folder}/{}", payload.path_name), &meta)?;
            weights.insert(name, Weight { tensor: members.tensor(&stored)?, storage: stored.member });
        }
    }
    Ok(())
}

/// Until torch 2.8, the tensors are one dictionary in a `torch.save` file.
fn read_pickled(
    members: &mut Members<impl Read + Seek>,
    member: &str,
    weights: &mut HashMap<String, Weight>,
) -> Result<(), ReadError> {
    let bytes = members.bytes(member)?;
    if !bytes.is_empty() {
        weights.extend(Saved::open(bytes)?.weights(member)?);
    }
    Ok(())
}
