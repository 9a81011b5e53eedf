//! Images as bytes, with their normalisation inside the graph, from where the first layer absorbs it.

use graph::{Builder, DType, Graph, Op, Port, Tensor, Type, Val, ValueMap};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PixelError {
    #[error("the model has no float input that could take bytes")]
    NoImage,
    #[error(
        "{count} means or deviations were given, but the input `{name}` is {ty}\n  help: give one, or one for each channel"
    )]
    Channels { count: usize, name: String, ty: Type },
}

/// `(byte - mean) / deviation`. Each list has one entry, or one for each channel.
#[derive(Clone, Debug)]
pub struct Normalisation {
    pub means: Vec<f64>,
    pub deviations: Vec<f64>,
}

impl Normalisation {
    /// The graph whose images are bytes. They are the float inputs of rank 4 or, failing those, all float inputs.
    pub fn take_bytes(&self, graph: &Graph) -> Result<Graph, PixelError> {
        let floats = graph.inputs.iter().filter(|port| graph[port.value].ty.dtype.is_float());
        let mut images: Vec<&Port> = floats.clone().filter(|port| graph[port.value].ty.rank() == 4).collect();
        if images.is_empty() {
            images.extend(floats);
        }
        if images.is_empty() {
            return Err(PixelError::NoImage);
        }

        let builder = Builder::new(graph.revision);
        let (mut ports, mut moved) = (ValueMap::default(), ValueMap::<Val<'_>>::default());
        for (id, node) in graph.nodes() {
            builder.set_origin(&node.origin);
            let Some(image) = images.iter().find(|port| port.value == id) else {
                let operands: Vec<_> = node.operands.iter().map(|&operand| moved[operand]).collect();
                moved.push(builder.add(node.op.clone(), &operands));
                ports.push(moved[id].id());
                continue;
            };
            let Type { dtype, shape } = &node.ty;
            let per_channel = |numbers: &[f64]| {
                let (count, mut lengths) = (numbers.len(), vec![1; shape.len()]);
                if count != 1 {
                    let mismatch =
                        || PixelError::Channels { count, name: image.name.clone(), ty: node.ty.clone() };
                    lengths[channel_axis(shape, count).ok_or_else(mismatch)?] = count;
                }
                let tensor = Tensor::floats(&lengths, numbers.iter().map(|&number| number as f32).collect());
                Ok(builder.constant(tensor.cast(*dtype)))
            };
            let bytes = builder.add(Op::Input(Type::new(DType::U8, &**shape)), &[]);
            moved.push((bytes.cast(*dtype) - per_channel(&self.means)?) / per_channel(&self.deviations)?);
            ports.push(bytes.id());
        }
        let inputs: Vec<_> = graph.inputs.iter().map(|port| ports[port.value]).collect();
        let moved = moved.iter().map(|(_, value)| value.id()).collect::<ValueMap<_>>();
        let mut graph = builder.finish().expect("the numbers broadcast").with_ports_of(graph, |id| moved[id]);
        graph.inputs.iter_mut().zip(inputs).for_each(|(port, value)| port.value = value);
        Ok(graph)
    }

    /// The nearest bytes to a normalised image, which has the shape of an input that `take_bytes` accepted.
    pub fn bytes_of(&self, image: &Tensor, channels_last: bool) -> Tensor {
        let (shape, channels) = (image.shape(), self.means.len().max(self.deviations.len()));
        let axis = channel_axis(shape, channels).filter(|_| !channels_last);
        let plane: usize = axis.map_or(1, |axis| shape[axis + 1..].iter().product());
        let byte = |(at, value): (usize, f64)| {
            let own = |numbers: &[f64]| numbers[at / plane % numbers.len()];
            (value * own(&self.deviations) + own(&self.means)).round().clamp(0.0, 255.0) as i64
        };
        Tensor::ints(shape, image.values().enumerate().map(byte).collect()).cast(DType::U8)
    }
}

/// PyTorch's axis for the channels if it has `count` of them, or else the last.
fn channel_axis(image: &[usize], count: usize) -> Option<usize> {
    let usual = if image.len() == 3 && image[0] == count { 0 } else { 1 };
    [usual, image.len().checked_sub(1)?].into_iter().find(|&axis| image.get(axis) == Some(&count))
}
