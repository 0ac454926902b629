"""A label that a model predicted."""


class Prediction(int):
    """A class id, with the model's probability for it and the class's name. `plot` shows both."""

    confidence: float
    name: str | None

    @classmethod
    def of(cls, class_id: int, confidence: float, name: str | None = None) -> Prediction:
        label = cls(class_id)
        label.confidence, label.name = float(confidence), name
        return label
