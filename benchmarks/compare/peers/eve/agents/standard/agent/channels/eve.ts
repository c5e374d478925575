import { none } from "eve/channels/auth";
import { eveChannel } from "eve/channels/eve";

// No peer checks a token, and each listens only on loopback.
export default eveChannel({ auth: [none()] });
