"""`armrt compare`"""

from __future__ import annotations

import argparse
import warnings
from dataclasses import asdict

import armrt
from armrt.cli import inputs
from armrt.cli.options import add_model_arguments, load_model, load_options, names
from armrt.cli.report import Report, Status
from armrt.profiling import compare

SUMMARY = "Run a model on two back ends or in two precisions, and name the first layer that diverges or turns NaN."
EXAMPLES = """
armrt compare mobilenet.tflite parrot.jpg
armrt compare mobilenet.tflite --backends gpu --against cpu
armrt compare mobilenet.tflite --precision fp16 --against cpu --tolerance 0.03
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    inputs.add_arguments(parser, required=False)
    against = "the back ends to take as right, which run in fp32 (default: reference)"
    parser.add_argument("--against", type=names, default=["reference"], metavar="NAMES", help=against)
    tolerance = "the largest difference allowed, as a share of a tensor's largest magnitude (default: 0.01)"
    parser.add_argument("--tolerance", type=float, default=0.01, help=tolerance)


def execute(arguments: argparse.Namespace) -> Report:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "device= has no effect")  # only one of the two models may use it
        model = load_model(arguments)
        exact = {"backends": arguments.against, "precision": "fp32"}
        reference = armrt.load(arguments.model, **load_options(arguments) | exact)
    differences = compare(model, reference, *inputs.sample(model, arguments), tolerance=arguments.tolerance)
    faulty = [difference for difference in differences if difference.problem]
    data = {"first": asdict(faulty[0]) if faulty else None, "tensors": list(map(asdict, differences))}
    if faulty:
        lines = [f"First: {faulty[0]}", f"{len(faulty)} of {len(differences)} tensors differ."]
        return Report(data, lines, Status.DIVERGED)
    worst, outputs = max(x.error for x in differences), {spec.name for spec in model.outputs}
    at_outputs = max(x.accumulated for x in differences if x.name in outputs)
    summary = f"The largest error of a layer is {worst:.3g}, and errors add up to {at_outputs:.3g} at the outputs."
    return Report(data, [f"All {len(differences)} tensors agree. {summary}"])
