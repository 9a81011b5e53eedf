"""Rewrite a .tflite or a .pte with CPU parts so that a runtime without an NPU can execute it.

Each call of the NPU becomes copies: what the NPU reads goes to new outputs, and what it gives comes from new
inputs. The new ports follow the file's own, in the order of the calls, and lie beyond its memory. The CPU's
operators and the place of every tensor stay as tosaic wrote them.
"""

import copy
import math
from typing import Any

import numpy as np


def in_tflite(file: bytes) -> bytes:
    """Between the two copies, the NPU's whole arena is overwritten, as the NPU may do."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(file, 0)
    [graph], plan = model.subgraphs, model.buffers[model.metadata[0].buffer]
    version, subgraph, _, *offsets = np.frombuffer(bytes(plan.data), np.int32)
    end = max(at + 4 * math.prod(it.shape) for at, it in zip(offsets, graph.tensors, strict=True) if at >= 0)

    def twin(index: int, data: Any = None) -> int:
        nonlocal end
        tensor = copy.copy(graph.tensors[index])
        graph.tensors.append(tensor)
        if data is None:
            offsets.append(end + -end % 16)
            end = offsets[-1] + 4 * math.prod(tensor.shape)
        else:
            offsets.append(-1)
            tensor.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT(data=data))
        return len(graph.tensors) - 1

    def moved(source: int, destination: int) -> Any:
        return schema.OperatorT(opcodeIndex=reshape, inputs=[source], outputs=[destination])

    codes, operators = model.operatorCodes, []
    [npu] = [code for code in codes if code.customCode == b"ethos-u"]
    reshape, npu.customCode = codes.index(npu), None
    npu.builtinCode = npu.deprecatedBuiltinCode = schema.BuiltinOperator.RESHAPE
    for operator in graph.operators:
        if operator.opcodeIndex != reshape:
            operators.append(operator)
            continue
        _, _, arena, _, *read = operator.inputs
        shown, given = [twin(index) for index in read], [twin(index) for index in operator.outputs]
        junk = twin(arena, np.full(graph.tensors[arena].shape, 0x5A, np.uint8))
        operators += map(moved, [*read, junk, *given], [*shown, arena, *operator.outputs])
        graph.inputs, graph.outputs = [*graph.inputs, *given], [*graph.outputs, *shown]
    graph.operators = operators
    plan.data = np.array([version, subgraph, len(offsets), *offsets], np.int32).view(np.uint8)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def in_pte(file: bytes, reads: list[int]) -> bytes:
    """`reads` has the number of inputs of each delegate."""
    from executorch.exir import schema
    from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary

    pte = deserialize_pte_binary(file)
    [plan] = pte.program.execution_plan

    def added(value: Any) -> int:
        plan.values.append(schema.EValue(value))
        return len(plan.values) - 1

    def twin(index: int) -> int:
        tensor = copy.deepcopy(plan.values[index].val)
        tensor.data_buffer_idx, tensor.allocation_info.memory_offset_low = 0, plan.non_const_buffer_sizes[1]
        plan.non_const_buffer_sizes[1] += 16 * math.prod(tensor.sizes)
        return added(tensor)

    def moved(source: int, destination: int) -> Any:
        arguments = [source, added(schema.Bool(False)), added(schema.Null()), destination, destination]
        return schema.Instruction(schema.KernelCall(len(plan.operators) - 1, arguments))

    plan.operators.append(schema.Operator("dim_order_ops::_to_dim_order_copy", "out"))
    instructions = []
    for instruction in plan.chains[0].instructions:
        call = instruction.instr_args
        if not isinstance(call, schema.DelegateCall):
            instructions.append(instruction)
            continue
        read, made = call.args[: reads[call.delegate_index]], call.args[reads[call.delegate_index] :]
        shown, given = [twin(index) for index in read], [twin(index) for index in made]
        instructions += map(moved, read + given, shown + made)
        plan.inputs, plan.outputs = plan.inputs + given, plan.outputs + shown
    plan.chains[0].instructions, plan.delegates, pte.program.backend_delegate_data = instructions, [], []
    return bytes(serialize_pte_binary(pte))
