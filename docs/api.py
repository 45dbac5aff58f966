"""Prints docs/api.md: the signature and the first sentence of everything public."""

import dataclasses
import inspect
import itertools

import mlkernels
import mlkernels.dask
import mlkernels.sklearn
import mlkernels.torch

PAGES = {
    "_core": ("Basics", "basics"),
    "dropin": ("Unchanged programs", "launcher"),
    "neighbors": ("Neighbours", "neighbors"),
    "cluster": ("Clusters and mixtures", "cluster"),
    "prototypes": ("Maps and prototypes", "prototypes"),
    "svm": ("Support vector machines", "svm"),
    "trees": ("Trees, forests and boosting", "trees"),
    "linear_models": ("Linear models and PCA", "linear"),
    "nn.convolution": ("Convolution", "convolution"),
    "nn.attention": ("Attention", "attention"),
    "nn": ("Layers and optimisers", "layers"),
}


def entry(name, item):
    if dataclasses.is_dataclass(item):
        fields = [field.name for field in dataclasses.fields(item) if field.init]
        members = [
            f"{member}()" if callable(getattr(item, member)) else member
            for member in dir(item)
            if member[0] != "_" and member not in fields
        ]
        return f"- `{name}`: " + ", ".join(f"`{member}`" for member in fields + members)
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(item).parameters.values()]
    summary = " ".join(inspect.getdoc(item).split("\n\n")[0].split())
    return f"- `{name}{inspect.Signature(parameters)}`  \n  {summary}"


def page_of(name):
    return next(page for home, page in PAGES.items() if mlkernels._HOMES[name].startswith(f".{home}."))


def reference():
    lines = ["# API reference", "", "`python docs/api.py` makes this page. `help()` gives each entry in full."]
    names = sorted(mlkernels._HOMES, key=lambda name: list(PAGES.values()).index(page_of(name)))
    for (title, page), members in itertools.groupby(names, page_of):
        lines += ["", f"## [{title}]({page}.md)", "", *(entry(name, getattr(mlkernels, name)) for name in members)]
    for package in "torch", "dask":
        module = getattr(mlkernels, package)
        lines += ["", f"## [mlkernels.{package}]({package}.md)", ""]
        lines += [entry(name, getattr(module, name)) for name in module.__all__]
    estimators = ", ".join(f"`{name}`" for name in mlkernels.sklearn.__all__)
    return "\n".join([*lines, "", "## [mlkernels.sklearn](sklearn.md)", "", estimators, ""])


if __name__ == "__main__":
    print(reference(), end="")
