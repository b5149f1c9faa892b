import { setTimeout } from "node:timers/promises";
import { Svix } from "svix";

const [serverUrl, token, url] = process.argv.slice(2);
const svix = new Svix(token, { serverUrl });

const app = await svix.application.create({ name: "javascript" });
await svix.endpoint.create(app.id, { url });
const message = await svix.message.create(app.id, {
  eventType: "order.paid",
  payload: { order: 7 },
});

for (let tries = 0; tries < 200; tries++) {
  const [attempt] = (await svix.messageAttempt.listByMsg(app.id, message.id)).data;
  if (attempt) {
    console.log(app.id, message.id, attempt.responseStatusCode);
    process.exit(0);
  }
  await setTimeout(100);
}
throw new Error("No attempt was listed.");
