// The form in which a person rules. It signs the `seen` of the status that it was drawn from.

import { post } from "./api.js";
import { json } from "./diff.js";
import { fill, h } from "./dom.js";
import { option, reasonBox, signingForm } from "./forms.js";
import { phrase } from "./phrases.js";
import { statedClaim } from "./stating.js";
import { bullets, name, names } from "./words.js";

const TYPING_MS = 300;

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
    choices.set(String(index), {
      label: [["State the same claim as ", name(by)], json(claim)],
      verb: "state the same claim",
      claim: JSON.stringify(claim),
    });
  }
  choices.set("state", { label: ["State another claim"], verb: "state this claim" });
  choices.set("void", {
    label: ["Void the event", ": nothing stands, and this cannot be undone"],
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
  const preview = h("div", { class: "preview", role: "status" });
  const button = h("button", { class: "primary" });
  let previews = 0;

  const valuesOf = (choice) => {
    const { accept, claim } = choices.get(choice);
    return { event, accept, claim: choice === "state" ? stated.text() : claim };
  };

  async function showPreview(choice, pause) {
    const mine = ++previews;
    fill(preview);
    await new Promise((resume) => setTimeout(resume, pause));
    if (mine !== previews || !choice || choice === "void") return;
    const parts = await post("preview", valuesOf(choice)).then(
      (found) => [
        choice === "state" && h("p", {}, "As it will be signed: ", json(found.claim)),
        h("b", {}, "What signing starts"),
        bullets(found.effects.map(phrase)),
        otherFields(found),
      ],
      (error) => ["Not ready to sign. ", error.message],
    );
    if (mine === previews) fill(preview, parts);
  }

  function choose(choice) {
    stated.element.hidden = stated.element.disabled = choice !== "state";
    button.classList.toggle("danger", choice === "void");
    fill(button, "Sign as ", name(person.name), choice && `: ${choices.get(choice).verb}`);
    showPreview(choice, 0);
  }

  async function sign(choice) {
    const receipt = await post("resolve", {
      ...valuesOf(choice),
      seen,
      number: status.round,
      reason: reason.box.value,
      void: choice === "void",
      replaces: status.ruling?.index,
      other_fields: preview.querySelector(":checked") !== null,
    });
    reason.clear();
    stated.clear();
    await signed(receipt);
  }

  choose(null);
  stated.element.addEventListener("input", () => showPreview("state", TYPING_MS));
  const options = h(
    "fieldset",
    { onchange: ({ target }) => choose(target.value) },
    h("legend", { class: "unseen" }, "What stands"),
    [...choices].map(([value, { label }]) => option(value, ...label)),
  );
  const parts = [options, stated.element, preview, reason.element];
  return signingForm(`Ruling on ${event}`, parts, button, sign);
}
