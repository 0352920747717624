// node agent.mjs INCIDENT VERSION: asks the gateway to roll back, and prints what the tool said.
import { setTimeout as sleep } from "node:timers/promises";

const { url, token } = JSON.parse(process.env.GATEWAY);

async function call(tool, args) {
  for (;;) {
    const response = await fetch(`${url}/calls/${tool}`, {
      method: "POST", headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(args),
    });
    const answer = await response.json();
    if (response.status === 200) return answer;
    if (response.status !== 202) throw new Error(answer.detail ?? JSON.stringify(answer.content));
    await sleep(1000 * response.headers.get("retry-after"));
  }
}

const [incident, version] = process.argv.slice(2);
const { content } = await call("ops/rollback", { incident, version });
console.log(content[0].text.trim());
