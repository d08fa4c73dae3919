import runpy

from datasets import Dataset

# lm-eval imports this file by its path, so `shop` is not on sys.path.
shop = runpy.run_path("shop.py")


def load_dataset(**_):
    return {"test": Dataset.from_dict({"question": list(shop["QUESTIONS"].values())})}


def score_document(document, _):
    return {"acc": float(shop["is_correct"](shop["app"](document["question"])))}
