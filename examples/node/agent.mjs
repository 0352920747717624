// node agent.mjs NAME KEYFILE EVENT CLAIM: signs the claim, and rolls back if the ledger permits.
import { appendFileSync, readFileSync } from "node:fs";
import { takePart } from "./cowitness.mjs";

const [by, keyFile, event, claim] = process.argv.slice(2);
const url = process.env.COWITNESS_LEDGER;
try {
  const me = await takePart({ url, event, by, privateKey: readFileSync(keyFile) });
  await me.attest(JSON.parse(claim));
  await me.gate({ action: "rollback", policy: "outage", wait: 30 }, ({ last_good }) =>
    appendFileSync("rollbacks.log", `${last_good}\n`));
} catch (error) {
  console.error(`error (${error.code ?? error.cause?.code ?? error.name}): ${error.message}`);
  process.exitCode = 1;
}
