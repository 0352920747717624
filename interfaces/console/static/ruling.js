// The form in which a person rules. It signs the `seen` of the status that it was drawn from.

import { post } from "./api.js";
import { backerNames, compareFields } from "./claims.js";
import { fill, h } from "./dom.js";
import { option, signingForm, textBox } from "./forms.js";
import { name, names } from "./words.js";

const FIELDS_RECALLED = 3;
const VALUE_RECALLED = 60;

function recalled(fields, at) {
  const parts = fields.slice(0, FIELDS_RECALLED).map(({ field, values }) => {
    const value = values[at] ?? "not stated";
    return `${field}: ${value.length > VALUE_RECALLED ? "(see above)" : value}`;
  });
  return [...parts, ...(fields.length > FIELDS_RECALLED ? ["…"] : [])].join(", ");
}

export function rulingForm(status, claims, person, signed) {
  const { event, seen } = status;
  const differing = compareFields(claims).filter((each) => each.differs || claims.length === 1);
  const reason = textBox([event, "reason"], "Reason (signed, and kept with the event)");
  const stated = textBox([event, "claim"], "The claim, as a JSON object", {
    class: "code",
    rows: "4",
    spellcheck: "false",
  });
  const choices = new Map(
    claims.map((claim, at) => {
      const { said } =
        claim.backers.find((by) => by.said.standing === "counted") ?? claim.backers[0];
      const label = [
        h("b", {}, `Accept ${claim.label}`),
        [" from ", names(backerNames(claim))],
        h("code", {}, recalled(differing, at)),
      ];
      return [claim.label, { label, verb: `accept ${claim.label}`, accept: said.statement }];
    }),
  );
  choices.set("state", { label: h("b", {}, "State another claim"), verb: "state this claim" });
  choices.set("void", {
    label: [h("b", {}, "Void the event"), ": nothing stands, and this cannot be undone"],
    verb: "void the event for good",
  });

  const button = h("button", { class: "primary" });
  const choose = (choice) => {
    stated.element.hidden = stated.box.disabled = choice !== "state";
    button.classList.toggle("danger", choice === "void");
    fill(button, "Sign as ", name(person.name), choice && `: ${choices.get(choice).verb}`);
  };
  choose(null);
  const options = h(
    "fieldset",
    { onchange: ({ target }) => choose(target.value) },
    h("legend", { class: "unseen" }, "What stands"),
    [...choices].map(([value, { label }]) => option(value, label)),
  );
  return signingForm(
    "Ruling",
    [options, stated.element, reason.element],
    button,
    async (choice) => {
      const receipt = await post("resolve", {
        event,
        seen,
        reason: reason.box.value,
        accept: choices.get(choice).accept,
        claim: choice === "state" ? stated.box.value : null,
        void: choice === "void",
      });
      reason.clear();
      stated.clear();
      await signed(receipt);
    },
  );
}
