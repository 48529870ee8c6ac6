"""`majority` and `tfidf`: what dev alone achieves, and so what a model has to beat."""

from collections.abc import Sequence
from statistics import mode as commonest
from typing import TYPE_CHECKING

from ticketproof.answer import Answer
from ticketproof.modes.fitted.labels import labels_of, nearest_fitting
from ticketproof.modes.learned import Learned
from ticketproof.suite import Ticket

if TYPE_CHECKING:
    from ticketproof.modes.fitted.tfidf import TfidfModel


class Majority(Learned[str]):
    def learn(self, splits: Sequence[Sequence[Ticket]]) -> list[str]:
        return list(map(self._commonest, splits))

    def _commonest(self, tickets: Sequence[Ticket]) -> str:
        contract, known = self.inputs.contract, [ticket.expected for ticket in tickets]
        columns = zip(*(labels_of(answer, contract) for answer in known), strict=True)
        return contract.render(nearest_fitting(list(map(commonest, columns)), known, contract))

    def apply(self, model: str, texts: Sequence[str]) -> list[Answer]:
        return [Answer(model, "eos")] * len(texts)


class Tfidf(Learned["TfidfModel"]):
    def learn(self, splits: Sequence[Sequence[Ticket]]) -> list["TfidfModel"]:
        from ticketproof.modes.fitted.tfidf import TfidfModel

        return self.stored(
            TfidfModel, lambda dev: TfidfModel.fit(dev, self.inputs.contract), splits
        )

    def apply(self, model: "TfidfModel", texts: Sequence[str]) -> list[Answer]:
        contract, predicted = self.inputs.contract, model.predict(texts)
        answers = {row: nearest_fitting(row, model.known, contract) for row in set(predicted)}
        return [Answer(contract.render(answers[row]), "eos") for row in predicted]
