//! Facts of TensorFlow Lite's flatbuffer schema.

use crate::element::Element;

pub const IDENTIFIER: &str = "TFL3";
/// The custom operator that Vela makes.
pub const NPU_OPERATOR: &str = "ethos-u";

/// The places of fields in their tables.
pub mod field {
    pub const MODEL_OPERATOR_CODES: u16 = 1;
    pub const MODEL_SUBGRAPHS: u16 = 2;
    pub const MODEL_DESCRIPTION: u16 = 3;
    pub const MODEL_BUFFERS: u16 = 4;
    pub const MODEL_METADATA: u16 = 6;
    pub const OPERATOR_CODE_SMALL_BUILTIN: u16 = 0;
    pub const OPERATOR_CODE_CUSTOM: u16 = 1;
    pub const OPERATOR_CODE_BUILTIN: u16 = 3;
    pub const SUBGRAPH_TENSORS: u16 = 0;
    pub const SUBGRAPH_INPUTS: u16 = 1;
    pub const SUBGRAPH_OUTPUTS: u16 = 2;
    pub const SUBGRAPH_OPERATORS: u16 = 3;
    pub const OPERATOR_CODE: u16 = 0;
    pub const OPERATOR_INPUTS: u16 = 1;
    pub const OPERATOR_OUTPUTS: u16 = 2;
    pub const OPERATOR_OPTIONS_TYPE: u16 = 3;
    pub const OPERATOR_OPTIONS: u16 = 4;
    pub const OPERATOR_CUSTOM_OPTIONS: u16 = 5;
    pub const TENSOR_SHAPE: u16 = 0;
    pub const TENSOR_TYPE: u16 = 1;
    pub const TENSOR_BUFFER: u16 = 2;
    pub const TENSOR_NAME: u16 = 3;
    pub const TENSOR_QUANTIZATION: u16 = 4;
    pub const TENSOR_IS_VARIABLE: u16 = 5;
    pub const TENSOR_SPARSITY: u16 = 6;
    pub const TENSOR_SHAPE_SIGNATURE: u16 = 7;
    pub const QUANTIZATION_SCALE: u16 = 2;
    pub const QUANTIZATION_ZERO_POINT: u16 = 3;
    pub const QUANTIZATION_DETAILS_TYPE: u16 = 4;
    pub const QUANTIZATION_AXIS: u16 = 6;
    pub const METADATA_NAME: u16 = 0;
    pub const METADATA_BUFFER: u16 = 1;
    pub const BUFFER_DATA: u16 = 0;
    pub const BUFFER_OFFSET: u16 = 1;
    pub const BUFFER_SIZE: u16 = 2;
}

/// The built-in operators, in the order of their codes.
pub const OPERATORS: &str = "\
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE \
    EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D \
    LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 \
    RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM \
    EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND \
    TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN \
    EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX \
    MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV \
    SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT \
    REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV \
    REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU \
    SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU \
    REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE \
    NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL \
    PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS \
    HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE \
    READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM \
    MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX \
    UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT";

/// The element type with this number, or else the name of its kind.
pub(super) fn element(number: u8) -> Result<Element, &'static str> {
    Ok(match number {
        0 => Element::Float32,
        1 => Element::Float16,
        2 => Element::Int32,
        3 => Element::Uint8,
        4 => Element::Int64,
        6 => Element::Bool,
        7 => Element::Int16,
        9 => Element::Int8,
        10 => Element::Float64,
        17 => Element::Int4,
        18 => Element::Bfloat16,
        5 => return Err("string"),
        8 | 11 => return Err("complex"),
        12 | 15 | 16 => return Err("wide unsigned"),
        13 | 14 => return Err("resource"),
        _ => return Err("unknown"),
    })
}

/// A field of an operator's options.
#[derive(Clone, Copy)]
pub(super) enum Setting {
    /// A bool or an enum, with its default.
    Byte(&'static str, i8),
    Int(&'static str, i32),
    Float(&'static str),
    Ints(&'static str),
    Text(&'static str),
}

/// The fields of the options with this number, in their order.
pub(super) fn options(number: u8) -> &'static [Setting] {
    use Setting::*;
    const PADDING: Setting = Byte("padding", 0);
    const ACTIVATION: Setting = Byte("fused_activation_function", 0);
    const BIAS_TYPE: Setting = Byte("quantized_bias_type", 0);
    const HYBRID: Setting = Byte("asymmetric_quantize_inputs", 0);
    const STRIDE: [Setting; 3] = [Int("stride_d", 0), Int("stride_h", 0), Int("stride_w", 0)];
    const DILATION: [Setting; 3] =
        [Int("dilation_d_factor", 1), Int("dilation_h_factor", 1), Int("dilation_w_factor", 1)];
    const CORNERS: Setting = Byte("align_corners", 0);
    const CENTRES: Setting = Byte("half_pixel_centers", 0);
    match number {
        1 => &[PADDING, STRIDE[2], STRIDE[1], ACTIVATION, DILATION[2], DILATION[1], BIAS_TYPE],
        2 => {
            &[PADDING, STRIDE[2], STRIDE[1], Int("depth_multiplier", 0), ACTIVATION, DILATION[2], DILATION[1]]
        }
        5 => &[PADDING, STRIDE[2], STRIDE[1], Int("filter_width", 0), Int("filter_height", 0), ACTIVATION],
        6 => &[Int("rank", 0), ACTIVATION, HYBRID],
        8 => &[ACTIVATION, Byte("weights_format", 0), Byte("keep_num_dims", 0), HYBRID, BIAS_TYPE],
        9 => &[Float("beta")],
        10 => &[Int("axis", 0), ACTIVATION],
        11 | 28 => &[ACTIVATION, Byte("pot_scale_int16", 1)],
        12 | 21 | 29 => &[ACTIVATION],
        13 => &[Int("radius", 0), Float("bias"), Float("alpha"), Float("beta")],
        15 => &[Int("new_height", 0), Int("new_width", 0), CORNERS, CENTRES],
        17 => &[Ints("new_shape")],
        19 | 94 => &[Int("block_size", 0)],
        23 => &[Int("axis", 0), Int("batch_dims", 0)],
        27 => &[Byte("keep_dims", 0)],
        30 => &[Ints("squeeze_dims")],
        32 => &[
            Int("begin_mask", 0),
            Int("end_mask", 0),
            Int("ellipsis_mask", 0),
            Int("new_axis_mask", 0),
            Int("shrink_axis_mask", 0),
            Byte("offset", 0),
        ],
        35 | 79 => &[Int("num_splits", 0)],
        37 => &[Byte("in_data_type", 0), Byte("out_type", 0)],
        40 | 55 | 57 => &[Byte("out_type", 0)],
        49 => &[PADDING, STRIDE[2], STRIDE[1], ACTIVATION, BIAS_TYPE],
        59 | 64 => &[Int("count", 0), Int("axis", 0)],
        61 => &[Int("axis", 0)],
        71 => &[
            ACTIVATION,
            Float("cell_clip"),
            Float("proj_clip"),
            Byte("time_major", 0),
            HYBRID,
            Byte("diagonal_recurrent_tensors", 0),
        ],
        74 => &[CORNERS, CENTRES],
        75 => &[Float("alpha")],
        77 => &[Byte("mode", 0)],
        101 => &[Byte("adj_x", 0), Byte("adj_y", 0), HYBRID],
        102 => &[Byte("exclusive", 0), Byte("reverse", 0)],
        103 => &[Int("init_subgraph_index", 0)],
        106 => &[PADDING, STRIDE[0], STRIDE[2], STRIDE[1], ACTIVATION, DILATION[0], DILATION[2], DILATION[1]],
        111 => &[Text("container"), Text("shared_name")],
        116 => &[Byte("approximate", 0)],
        _ => &[],
    }
}
