// A one-time link for another device, as a QR code.

import { button, fill, h } from "../dom.js";
import { t } from "../language.js";
import { copy } from "../overlays.js";
import { post } from "../server.js";

const howToStart = () => [
  h("p", t("This server can be reached only from this computer. Start it in one of these ways:")),
  h(
    ".field",
    h("span", t("Behind a tunnel")),
    h("pre.code.box", "dsh web --public-url https://NAME"),
  ),
  h(
    ".field",
    h("span", t("With a certificate of your own")),
    h("pre.code.box", "dsh web --host NAME --tls-cert cert.pem --tls-key key.pem"),
  ),
];

export default function (element) {
  const result = h(".stack.invitation");
  const invite = async () => {
    const made = await post("/invitations");
    if (!made) return void fill(result, howToStart());
    fill(
      result,
      h("img", { src: made.image, alt: t("QR code") }),
      button(t("Copy the link"), () => copy(made.link)),
    );
  };
  const about = t(
    "The link works once, within five minutes. That device can then do all that you can do here.",
  );
  fill(
    element,
    h("h2", t("Use dsh from your phone")),
    h(
      ".stack",
      h(".box", h(".setting", h("span.grow", about), button(t("Make a link"), invite, "primary"))),
      result,
    ),
  );
}
