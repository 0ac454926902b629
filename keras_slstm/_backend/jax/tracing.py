"""Functions traced once, with what they read from outside made into arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import keras
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from keras_slstm._backend.base import Spec, Traced
from keras_slstm._backend.jax import faults
from keras_slstm._typing import Tensor


def trace(function: Callable, specs: tuple) -> Traced:
    shapes = _shapes(specs)
    # JAX would answer a function that it has seen before from its cache, without running it.
    closed, results = jax.make_jaxpr(lambda *x: function(*x), return_shape=True)(*shapes)
    jaxpr, structure = closed.jaxpr, jax.tree.structure(results)

    def call(captured: list[Tensor], *arguments: Any) -> Any:
        run = jaxpr_as_fun(ClosedJaxpr(jaxpr, captured))
        return jax.tree.unflatten(structure, run(*jax.tree.leaves(arguments)))

    return Traced(call, list(closed.consts))


def trace_pullback(function: Callable, specs: tuple) -> Traced:
    traced = trace(function, specs)
    run = traced.call

    def call(captured: list[Tensor], sources: Any, *rest: Any) -> tuple:
        *others, upstream = rest
        _, pull, extras = jax.vjp(lambda *x: run(*x, *others), captured, sources, has_aux=True)
        gradients = jax.tree.map(lambda d: d if _is_float(d) else None, pull(upstream))
        return *gradients, extras

    floats = jax.tree.map(lambda x: x if _is_float(x) else None, _shapes(specs[0]))
    return Traced(call, traced.captured, gradients=floats)


def with_gradient(plain: Callable, forward: Callable, backward: Callable, arguments: Any) -> Any:
    def recording(arguments: Any) -> tuple[Any, Any]:
        results, records = forward(arguments)
        return results, (arguments, records)

    def gradient(kept: tuple[Any, Any], upstream: Any) -> tuple[Any]:
        def or_zeros(value: Tensor, d: Tensor | None) -> Tensor | None:
            return jnp.zeros_like(value) if d is None and _is_float(value) else d

        upstream = jax.tree.map(lambda d: d if _is_float(d) else None, upstream)
        return (jax.tree.map(or_zeros, kept[0], backward(*kept, upstream)),)

    function = jax.custom_vjp(plain)
    function.defvjp(recording, gradient)
    return function(arguments)


def inference_function(function: Callable, layer: keras.Layer) -> Callable:
    variables = layer.variables

    @partial(jax.jit, static_argnums=0)
    def run(integers: tuple, values: list[Tensor], arrays: list[Any]) -> tuple[Any, faults.Report]:
        arguments = [x if n is None else n for n, x in zip(integers, arrays, strict=True)]
        scope = keras.StatelessScope(list(zip(variables, values, strict=True)))
        with faults.collecting() as found, scope:
            return function(*arguments), faults.report(found)

    def call(*arguments: Any) -> Any:
        integers = tuple(x if isinstance(x, int) else None for x in arguments)
        arrays = [None if isinstance(x, int) else x for x in arguments]
        results, report = run(integers, [v.value for v in variables], arrays)
        report.raise_first()
        return jax.device_get(results)

    return call


def _shapes(specs: Any) -> Any:
    return jax.tree.map(
        lambda spec: jax.ShapeDtypeStruct(*spec), specs, is_leaf=lambda x: isinstance(x, Spec)
    )


def _is_float(value: Tensor) -> bool:
    return jnp.issubdtype(value.dtype, jnp.floating)
