// The form in which a person rules. It signs the `seen` of the status that it was drawn from.

import { post } from "./api.js";
import { json } from "./diff.js";
import { fill, h } from "./dom.js";
import { option, reasonBox, signingForm } from "./forms.js";
import { previewFor } from "./preview.js";
import { statedClaim } from "./stating.js";
import { name, names } from "./words.js";

// The choice that was made on each event as it was seen, which a redrawn form keeps.
const chosen = new Map();

function choicesOf(status, claims) {
  const choices = new Map();
  for (const { label, gist, backers } of claims) {
    const { statement } = backers.find((said) => said.standing === "counted") ?? backers[0];
    const from = names([...new Set(backers.map((said) => said.by))]);
    choices.set(label, {
      label: [`Accept Claim ${label}`, " from ", from, h("code", {}, gist.join(", "))],
      verb: `accept Claim ${label}`,
      accept: statement,
    });
  }
  for (const { index, by, claim, accepts, current } of status.unfinished_rulings) {
    if (!current || !claim || accepts) continue;
    choices.set(`ruling ${index}`, {
      label: [["State the same claim as ", name(by)], json(claim)],
      verb: "state the same claim",
      claim: JSON.stringify(claim),
    });
  }
  choices.set("state", { label: ["State another claim"], verb: "state this claim" });
  choices.set("void", {
    label: ["Void the event", ": nothing stands, and this is final"],
    verb: "void the event for good",
  });
  return choices;
}

function otherFields({ dropped, added }) {
  if (!dropped.length && !added.length) return null;
  return h(
    "label",
    { class: "option warn" },
    h("input", { type: "checkbox", required: true }),
    h(
      "span",
      {},
      dropped.length > 0 && ["It leaves out ", names(dropped), ". "],
      added.length > 0 && ["No witness gave ", names(added), ". "],
      h("b", {}, "I mean that."),
    ),
  );
}

export function rulingForm(status, { claims, draft }, person, signed) {
  const { event, seen } = status;
  const choices = choicesOf(status, claims);
  const reason = reasonBox([event, "reason"]);
  const stated = statedClaim(event, draft);
  const button = h("button", { class: "primary" }, "Sign as ", name(person.name));

  const values = (choice = chosen.get(seen)) => {
    const { accept, claim } = choices.get(choice);
    const text = choice === "state" ? stated.text() : claim;
    return { event, accept, claim: text, void: choice === "void" };
  };
  const preview = previewFor(
    button,
    async () => post("preview", values()),
    (found) => [
      chosen.get(seen) === "state" && h("p", {}, "As it will be signed: ", json(found.claim)),
      otherFields(found),
    ],
  );

  function choose(choice) {
    chosen.set(seen, choice);
    stated.element.hidden = stated.element.disabled = choice !== "state";
    button.classList.toggle("danger", choice === "void");
    fill(button, "Sign as ", name(person.name), `: ${choices.get(choice).verb}`);
    preview.show();
  }

  async function sign() {
    const confirmed = preview.element.querySelector(":checked") !== null;
    const given = { ...values(), seen, reason: reason.box.value, other_fields: confirmed };
    const receipt = await preview.sign((foreseen) => post("resolve", { ...given, foreseen }));
    chosen.delete(seen);
    reason.clear();
    stated.clear();
    await signed("ruling", receipt);
  }

  stated.element.hidden = stated.element.disabled = true;
  stated.element.addEventListener("input", preview.typed);
  const options = h(
    "fieldset",
    { onchange: ({ target }) => choose(target.value) },
    h("legend", { class: "unseen" }, "What stands"),
    [...choices].map(([value, { label }]) => option(value, ...label)),
  );
  if (choices.has(chosen.get(seen))) {
    [...options.elements].find((each) => each.value === chosen.get(seen)).checked = true;
    choose(chosen.get(seen));
  }
  const parts = [options, stated.element, reason.element, preview.element];
  return signingForm(`Ruling on ${event}`, parts, button, sign);
}
