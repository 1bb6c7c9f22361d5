use super::*;
use hsatap_trace::control::{ControlError, send};
use std::thread;
use std::time::Duration;

#[test]
fn each_of_several_controllers_gets_its_own_answer() {
    let (_folder, job) = with_queue();
    let (file, mut served) = (job.file(), 0);
    // More commands in all than the request's low byte can count.
    let controller = move |number: u32| {
        for round in 0..100 {
            let command = format!("start {number} {round}");
            match send(file.path(), &command, Duration::from_secs(120)) {
                Ok(()) => assert_eq!(round % 2, 0),
                Err(ControlError::Refused(reason)) => assert_eq!(reason, format!("odd: {command}")),
                Err(error) => panic!("{error}"),
            }
        }
    };
    let controllers = [0, 1, 2].map(|number| thread::spawn(move || controller(number)));
    while !controllers
        .iter()
        .all(|controller| controller.is_finished())
    {
        file.serve_control(|command| {
            served += 1;
            if command.ends_with(['1', '3', '5', '7', '9']) {
                Err(format!("odd: {command}"))
            } else {
                Ok(())
            }
        });
        thread::sleep(Duration::from_micros(200));
    }
    controllers
        .into_iter()
        .for_each(|controller| controller.join().unwrap());
    assert_eq!(served, 300);
}

#[test]
fn a_silent_or_dead_job_does_not_keep_the_controller() {
    let (_folder, job) = with_queue();
    let (path, soon) = (job.file().path(), Duration::from_millis(20));
    assert!(matches!(
        send(path, &"x".repeat(4000), soon),
        Err(ControlError::TooLong)
    ));
    assert!(matches!(
        send(path, "pause", soon),
        Err(ControlError::NoAnswer)
    ));
    assert!(matches!(
        send(path, "resume", soon),
        Err(ControlError::Busy)
    ));
    job.kill(1);
    assert!(matches!(
        send(path, "resume", Duration::MAX),
        Err(ControlError::NotRunning)
    ));
}
