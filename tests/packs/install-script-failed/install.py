raise RuntimeError("the model list is out of date")
