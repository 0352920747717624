// node provider.mjs MODULES: oidc-provider on loopback. It prints its URL, and then takes commands:
// /rotate starts signing with a new key, and /fetches counts the requests for its keys.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

const { default: Provider } = await import(`${process.argv[2]}/oidc-provider/lib/index.js`);
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

function withNewKey() {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const client = { client_secret: "s", grant_types: ["client_credentials"], response_types: [] };
  const forResource = (_, audience) => ({ scope: "", audience, accessTokenFormat: "jwt" });
  return new Provider(issuer, {
    jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID() }] },
    clients: ["deploy", "stranger"].map((client_id) => ({ client_id, ...client })),
    extraTokenClaims: (context) => ({ ref: context.get("x-ref") }),
    features: {
      clientCredentials: { enabled: true },
      resourceIndicators: { enabled: true, getResourceServerInfo: forResource },
    },
  }).callback();
}

let [answer, fetches] = [withNewKey(), 0];
server.on("request", (request, response) => {
  if (request.url === "/jwks") fetches += 1;
  if (request.url === "/rotate") answer = withNewKey();
  if (["/rotate", "/fetches"].includes(request.url)) response.end(`${fetches}`);
  else answer(request, response);
});
console.log(`ready ${issuer}`);
