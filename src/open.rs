//! Opening a stored program.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use graph::Graph;
use itertools::Itertools;

use crate::binary::Format;
use crate::engine::{Body, Code};
use crate::error::{Error, Result};
use crate::interface::{Interface, Port, StoredBody, Wiring, sha256};
use crate::program::Program;
use crate::{ElementType, files};

impl Program {
    /// Reads a `.tosa`, or a `.tflite` or `.pte` for an Ethos-U, with the `.io.json` beside it. A stale one is
    /// refused. Without one, the ports are the file's own, with the scales that it has.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let beside = Interface::path_beside(path.as_ref()).filter(|beside| beside.exists());
        Self::read(path.as_ref(), beside.as_deref())
    }

    /// Reads such a file alone. Its ports then take and give what the file holds, such as quantized codes. A model
    /// with CPU parts still needs its `.io.json`, which holds those.
    pub fn open_raw(path: impl AsRef<Path>) -> Result<Self> {
        let has_parts =
            Interface::path_beside(path.as_ref()).is_some_and(|beside| Interface::has_parts(&beside));
        let program = if has_parts { Self::open(path) } else { Self::read(path.as_ref(), None) }?;
        Ok(Self { interface: program.interface.raw(), ..program })
    }

    /// The files that the program at `path` was opened from.
    pub(crate) fn sources(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        self.files(path).into_iter().chain(Interface::path_beside(path))
    }

    /// `description` is the path of the `.io.json` to use.
    pub(crate) fn read(path: &Path, description: Option<&Path>) -> Result<Self> {
        let contents = contents(path)?;
        let bytes: &[u8] = &contents;
        let described = description
            .map(|description| Interface::read(description).map(|it| (description, it)))
            .transpose();
        if let Ok(Some((description, interface @ Interface { wiring: Some(wiring), .. }))) = &described {
            let (code, source) = read_parts(path, bytes, wiring, description)?;
            return interface
                .describes(description, &code.ports(), source)
                .map(|()| Self::new(code, interface.clone()));
        }
        let (code, own, source) = match Format::of(path, bytes) {
            Some(format) => {
                let file = format
                    .read(bytes)
                    .map_err(|cause| cause.within(format!("cannot read {}", path.display())))?;
                let ports = file.binary.ports();
                (
                    Code::whole(Body::Compiled(Arc::new(file.binary), path.to_owned()), ports),
                    file.interface,
                    file.source,
                )
            }
            None => {
                let (graph, source) =
                    rayon::join(|| read_graph(path, bytes), || description.map(|_| sha256(bytes)));
                let graph = graph?;
                let [inputs, outputs] = bare_ports(&graph);
                let own = Interface::of_ports(inputs.iter().cloned().map(Some).collect(), outputs.clone());
                (Code::whole(Body::Tosa(graph.into(), Arc::default()), [inputs, outputs]), own, source)
            }
        };
        let interface = match described? {
            Some((description, interface)) => {
                interface.describes(description, &code.ports(), source).map(|()| interface)?
            }
            None => own,
        };
        Ok(Self::new(code, interface))
    }
}

fn contents(path: &Path) -> Result<files::Contents> {
    files::contents(path).map_err(|cause| Error::reading(path, cause))
}

/// The file of an NPU part, counted from 0: `model.tosa`, then `model.part2.tosa`.
pub(crate) fn part_path(path: &Path, part: usize) -> PathBuf {
    if part == 0 { path.to_owned() } else { path.with_extension(format!("part{}.tosa", part + 1)) }
}

/// Of a program with these TOSA files. With CPU parts it covers those too.
pub(crate) fn source_hash(files: &[&[u8]], wiring: Option<&Wiring<StoredBody>>) -> String {
    let hashes = files.iter().map(|file| sha256(file));
    let Some(wiring) = wiring else { return hashes.format("").to_string() };
    let parts = wiring.parts.iter().map(|part| match &part.body {
        StoredBody::Npu => part.reads.iter().join(","),
        StoredBody::Cpu(text) => format!("{}:{text}", part.reads.iter().format(",")),
    });
    sha256(hashes.chain(parts).join(";").as_bytes())
}

/// The NPU parts come from the model's files, and the CPU parts from the `.io.json`. Also gives the source's hash.
fn read_parts(
    path: &Path,
    bytes: &[u8],
    wiring: &Wiring<StoredBody>,
    description: &Path,
) -> Result<(Code, Option<String>)> {
    let on_npu = wiring
        .parts
        .iter()
        .filter(|part| part.body == StoredBody::Npu)
        .map(|part| wiring.ports_of(part))
        .collect_vec();
    let (bodies, source): (Vec<_>, _) = match Format::of(path, bytes) {
        Some(format) => {
            let (binaries, source) = format
                .read_parts(bytes, &on_npu)
                .map_err(|cause| cause.within(format!("cannot read {}", path.display())))?;
            let body = |binary: crate::binary::Binary| {
                (binary.ports(), Body::Compiled(binary.into(), path.to_owned()))
            };
            (binaries.into_iter().map(body).collect(), source)
        }
        None => {
            let further: Vec<_> =
                (1..on_npu.len()).map(|part| contents(&part_path(path, part))).try_collect()?;
            let files = [bytes].into_iter().chain(further.iter().map(|file| &file[..])).collect_vec();
            let body = |part: usize| {
                let graph = read_graph(&part_path(path, part), files[part])?;
                Ok::<_, Error>((bare_ports(&graph), Body::Tosa(graph.into(), Arc::default())))
            };
            ((0..on_npu.len()).map(body).try_collect()?, source_hash(&files, Some(wiring)))
        }
    };
    let mut bodies = bodies.into_iter();
    let code = wiring.try_map(|part| {
        let body = match &part.body {
            StoredBody::Npu => bodies.next(),
            StoredBody::Cpu(text) => {
                text.parse().ok().filter(|graph: &Graph| graph.states.is_empty()).map(|graph| {
                    let port = |port: &graph::Port| {
                        let ty = &graph[port.value].ty;
                        Port::plain("", ty.shape.clone(), ElementType::of_core(ty.dtype))
                    };
                    (
                        [&graph.inputs, &graph.outputs].map(|ports| ports.iter().map(port).collect()),
                        Body::Cpu(graph.into()),
                    )
                })
            }
        };
        let body = body.filter(|(ports, _)| wiring.suits(part, ports)).map(|(_, body)| body);
        body.ok_or_else(|| {
            Error::reading(description, "its parts are not those of the model beside it")
                .help("lower the model again")
        })
    })?;
    Ok((code, Some(source)))
}

/// `bytes` are those of the file at `path`.
pub(crate) fn read_graph(path: &Path, bytes: &[u8]) -> Result<tosa::Graph> {
    tosa::Graph::from_bytes(bytes).map_err(|cause| match cause {
        tosa::ReadError::NotTosa => {
            Error::reading(path, cause).help("`tosaic lower MODEL -o MODEL.tosa` makes the file to give here")
        }
        cause => Error::reading(path, cause),
    })
}

/// The graph's inputs and outputs, with no meaning attached.
pub(crate) fn bare_ports(graph: &tosa::Graph) -> [Vec<Port>; 2] {
    [graph.inputs(), graph.outputs()].map(|ids| ids.iter().map(|&id| Port::bare(&graph[id])).collect())
}
