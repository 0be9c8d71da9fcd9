const form = document.getElementById("login");

form.onsubmit = async (event) => {
  event.preventDefault();
  const answer = await fetch(form.action, { method: "POST", body: new FormData(form) });
  if (answer.ok) location.reload();
  else form.querySelector(".failure").hidden = false;
};
