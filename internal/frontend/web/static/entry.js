// Shows the log that has rejected a change. The page gets that log's element only with the rejection, which may come
// while the page is open.

const region = document.getElementById("failure-log");
// A module runs only once, however often it is imported.
const showLog = () => region.querySelector("#log") && import("./log.js");
region.addEventListener("replaced", showLog);
showLog();
