// A form that is sent after the sign-in has expired would be lost, so it stays on the page instead.
{
  const typedIn = new WeakSet();
  let cookies = document.cookie;

  /** It blocks, because a submit event cannot wait and the form must leave with the same press. */
  function ask() {
    const request = new XMLHttpRequest();
    request.open("GET", "/admin/signed-in/", false);
    try {
      request.send();
    } catch {
      return { problem: "The server does not answer. What you typed is still here: try again in a moment." };
    }
    if (request.responseURL.includes("/admin/login/")) {
      return { problem: "You were signed out. What you typed is still here: sign in, and then press the button again. ", signIn: true };
    }
    return request.status === 200 ? JSON.parse(request.responseText) : {};
  }

  function explain(form, problem, signIn) {
    const alert = Object.assign(document.createElement("p"), { id: "not-sent", className: "c-alert c-bad", role: "alert", textContent: problem });
    const link = { href: "/admin/login/?next=/admin/", target: "_blank", className: "c-link", textContent: "Sign in in a new tab" };
    if (signIn) alert.append(Object.assign(document.createElement("a"), link));
    form.prepend(alert);
    alert.scrollIntoView({ block: "center" });
  }

  addEventListener("input", ({ target }) => target.form && typedIn.add(target.form), true);
  addEventListener(
    "submit",
    (event) => {
      const form = event.target;
      if (form.method !== "post" || !typedIn.has(form) || !document.getElementById("logout-form")) return;
      document.getElementById("not-sent")?.remove();
      const { problem, signIn, csrfToken } = ask();
      if (problem) {
        event.preventDefault();
        event.stopImmediatePropagation();
        explain(form, problem, signIn);
      } else if (csrfToken && cookies !== document.cookie) {
        // Signing in replaces the token. Otherwise it stays, since it tells a repeat from a new press.
        cookies = document.cookie;
        for (const field of document.getElementsByName("csrfmiddlewaretoken")) field.value = csrfToken;
      }
    },
    true,
  );
}
