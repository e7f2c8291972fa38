//! Errors as AWS writes them. EC2 has a format of its own.

use quick_xml::escape::escape;

use super::Api;
use crate::server::Response;

pub fn refusal(api: Api, status: u16, code: &str, message: &str) -> Response {
    let error = format!("<Code>{code}</Code><Message>{}</Message>", escape(message));
    let body = if api == Api::Ec2 {
        format!("<Response><Errors><Error>{error}</Error></Errors><RequestID>0</RequestID></Response>")
    } else {
        let party = if status < 500 { "Sender" } else { "Receiver" };
        format!(
            "<ErrorResponse><Error><Type>{party}</Type>{error}</Error><RequestId>0</RequestId></ErrorResponse>"
        )
    };
    Response { status, headers: Vec::new(), body: body.into_bytes() }
}

pub fn failure(api: Api) -> Response {
    let code = if api == Api::Ec2 { "InternalError" } else { "InternalFailure" };
    refusal(api, 500, code, "An internal error has occurred.")
}

pub fn throttling(api: Api) -> Response {
    match api {
        Api::Ec2 => refusal(api, 503, "RequestLimitExceeded", "Request limit exceeded."),
        _ => refusal(api, 400, "Throttling", "Rate exceeded"),
    }
}

pub fn bad_signature(api: Api) -> Response {
    match api {
        Api::Ec2 => refusal(api, 401, "AuthFailure", "The credentials could not be validated."),
        _ => refusal(api, 403, "SignatureDoesNotMatch", "The signature is not the one that was calculated."),
    }
}
